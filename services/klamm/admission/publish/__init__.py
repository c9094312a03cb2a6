"""What admission tells the rescheduler and the view, once a step's decisions are made."""
