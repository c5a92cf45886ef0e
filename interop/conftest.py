from kit.process import keep_to_loopback

keep_to_loopback()
