"""PennyLane quantum functions, and the structures and feature maps that go with them."""
