"""From stored cells to the leaderboard."""
