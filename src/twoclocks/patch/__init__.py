"""Model-written patches: the gate, the receipt and the layer that a failure belongs to."""
