"""The one place where user data becomes checked arrays."""
