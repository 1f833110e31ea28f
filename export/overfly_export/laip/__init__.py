"""Q-learning for `laip`: a student that learns on one field, and a teacher that sets the fields."""
