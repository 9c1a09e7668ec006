"""What the runner touches outside its process."""
