# Written by hxalloc for a HyperX of 4x4 with concentration 4.
# Each leaf is not a real switch, but a group of switches.
# Add switches for any other nodes: Slurm runs no job across nodes that are not here.
---
# For the other partitions. If you have a topology today, put it here.
- topology: default
  cluster_default: true
  flat: true
- topology: hxalloc
  cluster_default: false
  tree:
    switches:
      - switch: antidiagonal0
        nodes: "n[12-15,24-27,36-39,48-51]"
      - switch: antidiagonal1
        nodes: "n[08-11,20-23,32-35,60-63]"
      - switch: antidiagonal2
        nodes: "n[04-07,16-19,44-47,56-59]"
      - switch: antidiagonal3
        nodes: "n[00-03,28-31,40-43,52-55]"
      - switch: hyperx
        children: "antidiagonal[0-3]"
