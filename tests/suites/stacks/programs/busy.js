// Spends its time in one function, which calls V8's built-in functions and its garbage collector.
function the_hot_function(size) {
  const counts = new Map();
  for (let number = 0; number < size; number++) {
    const key = "k" + ((number * 7919) % 1000);
    counts.set(key, (counts.get(key) || 0) + Math.sqrt(number));
  }
  return [...counts.values()].sort((a, b) => a - b)[0];
}

while (process.cpuUsage().user < 6e6) the_hot_function(500000);
