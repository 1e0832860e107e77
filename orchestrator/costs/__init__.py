"""What runs will cost, in time, disk and memory."""
