"""The pretrained first expert: where it is kept, its classes, and how `pull` makes it."""
