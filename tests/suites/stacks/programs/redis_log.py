"""Writes a log for redis to replay. It ends in a command that does not exist, at which the server exits."""

for number in range(1_200_000):
    words = ["zadd", "scores", str(number * 7919 % 100003), f"player{number % 200_000}"]
    print("*4", *(f"${len(word)}\r\n{word}" for word in words), sep="\r\n", end="\r\n")
print("*1\r\n$4\r\nstop\r")
