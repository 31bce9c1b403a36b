"""The control plane and the workers: the Prefect servers that twoclocks starts or finds."""
