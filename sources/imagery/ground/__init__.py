"""The ground that scenes show: where each has imagery, and where they overlap."""
