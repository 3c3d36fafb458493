"""The packet model: a lossless network, flit by flit."""
