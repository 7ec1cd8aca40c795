"""What is timed."""

TARGET_SHAPE = (360, 480, 512)  # LSeg's
