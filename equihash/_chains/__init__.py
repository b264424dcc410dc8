"""What is known of each chain: its eras, its limits and its difficulty rule."""
