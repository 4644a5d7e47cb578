"""Traffic for a gateway whose processes are being killed, and a check of what came out."""
