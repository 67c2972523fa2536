# Usage: alternate.rb SECONDS [ROUNDS]. As alternate.py.
DEPTH = 20

%w[a b].each do |chain|
  DEPTH.times { |level| eval("def #{chain}#{level}(n)\n  #{chain}#{level + 1}(n) + 1\nend") }
  eval("def #{chain}#{DEPTH}(n)\n  total = i = 0\n  total += (i += 1) * i while i < n\n  total\nend")
end

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def main
  finish = now + Float(ARGV[0])
  rounds = Integer(ARGV[1] || -1)
  puts "ready"
  $stdout.flush
  while now < finish && rounds != 0
    rounds -= 1
    1000.times do
      a0(200)
      b0(200)
    end
  end
end

main
