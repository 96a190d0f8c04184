"""From records to figures. Each result is a frozen struct; None, never NaN, stands for a figure that cannot be had."""
