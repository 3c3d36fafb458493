"""What both compiled engines are built with."""
