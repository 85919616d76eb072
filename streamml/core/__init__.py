"""What every other package stands on: errors, compilation, state and files."""
