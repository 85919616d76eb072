"""What all models share: labels, events, and the River interface."""
