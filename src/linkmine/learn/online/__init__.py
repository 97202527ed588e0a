"""Online semi-supervised learning in bounded memory."""
