# Every weight 0.
name: zeros
