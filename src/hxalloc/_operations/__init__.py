"""Real machines: machine files, Slurm and job logs."""
