"""What several peers use."""
