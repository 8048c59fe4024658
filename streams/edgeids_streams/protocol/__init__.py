"""What agents, trainers and responders say to each other."""
