"""The search for counter-examples."""
