"""Other programs that compute log Z, for efficiency.py. Each follows protocol.py."""
