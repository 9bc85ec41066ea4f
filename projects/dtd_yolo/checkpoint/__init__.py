"""Reading and migrating checkpoints, and the work directory that holds them."""
