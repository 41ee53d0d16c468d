"""What each server can recover from a recorded run of our own, and what releases give away."""
