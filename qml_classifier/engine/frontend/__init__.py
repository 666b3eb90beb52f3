"""Every use of PennyLane's operator internals, which version 0.46 rewrites."""
