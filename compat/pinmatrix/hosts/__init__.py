"""Gets work done on a host: this machine, or one behind ssh or Slurm."""
