"""What the network's answers withstand."""
