"""The two loops, learning and scoring, and the jobs that share their parts."""
