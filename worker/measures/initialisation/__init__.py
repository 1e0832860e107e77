"""Zero-cost proxies, at the first weights."""
