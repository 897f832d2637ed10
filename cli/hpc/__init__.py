"""Using a shared cluster: checking an installation, and submitting a job to Slurm."""
