"""The probe: the host's baseline and the noise on the path to a model."""
