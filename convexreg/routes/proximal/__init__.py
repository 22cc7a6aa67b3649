"""A smooth loss with a penalty that has a proximal map: gradient steps find the face, and Newton's the point."""
