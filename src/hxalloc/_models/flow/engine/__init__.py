"""The compiled flow engine. `state` lists what it knows, and `loop` is where to start reading."""
