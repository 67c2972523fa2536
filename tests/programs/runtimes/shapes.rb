# Usage: shapes.rb SECONDS. Runs Ruby in each of the ways that it can be reached, in turn.
require "zlib"

def spin
  total = i = 0
  total += (i += 1) * i while i < 100_000 # The hot line.
  total
end

module Shop
  module Priced
    def price = spin
  end

  class Größe
    include Priced
    include Comparable

    def initialize = spin
    def self.packs = Zlib::Deflate.deflate(NOISE, 9)
    def <=>(_other) = spin
    define_method(:defined) { spin }

    def iterates
      {key: 1}.each_pair { spin }
    end

    def matches
      "text" =~ /x/
      spin
    end

    def rescues
      raise "on purpose"
    rescue RuntimeError
      spin
    end
  end
end

def in_fiber = spin
def in_thread = spin

def in_child
  spin
  spin
  sleep 0.02
  exit!
end

def main
  finish = Time.now + Float(ARGV[0])
  puts "ready"
  $stdout.flush
  while Time.now < finish
    item = Shop::Größe.new
    Shop::Größe.packs
    item.price
    item.defined
    item.iterates
    item.matches
    item.rescues
    [item, item].sort
    Fiber.new { in_fiber }.resume
    Thread.new { in_thread }.join
    in_child unless fork
    Process.wait
  end
end

NOISE = Random.bytes(1 << 17)
main
