"""MiniGrid and BabyAI: the real package on the host, and its equal in compiled code."""
