"""Every format that pinmatrix stores. Extend them; never rename or remove a key."""
