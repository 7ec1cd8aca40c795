"""Masks that come from elsewhere: users' files, and teachers of their own."""
