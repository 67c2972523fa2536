# Prints one row of src/runtimes/ruby/offsets.inc, for the Ruby that runs it.
#
# From 3.3 no header that is installed describes the VM. So this makes objects with known contents, and looks for those
# in its own memory. It fails if one is not found.
require "json"
require "objspace"

GC.disable
MEMORY = File.open("/proc/self/mem", "rb")
ROW = { version: RUBY_VERSION.split(".").then { |major, minor| major.to_i * 100 + minor.to_i } }

def bytes(address, size)
  MEMORY.pread(size, address).ljust(size, "\0")
rescue SystemCallError, RangeError, EOFError
  "\0" * size
end

def word(address) = bytes(address, 8).unpack1("Q")
def int(address) = bytes(address, 4).unpack1("L")
def address_of(object) = JSON.parse(ObjectSpace.dump(object))["address"].hex
def search(limit, step = 8, &test) = (0...limit).step(step).find(&test)
def field(name, offset) = ROW[name] = offset || abort("#{name} was not found")
def expect(fact, holds) = holds || abort("it is not so that #{fact}")

def text_at(address, size)
  is_apart = word(address).anybits?(1 << 13)
  bytes(is_apart ? word(address + 24) : address + ROW[:string_embedded], size)
end

def text?(address, text) = word(address) & 31 == 5 && text_at(address, text.size + 1) == "#{text}\0"

def find_strings
  field(:string_embedded, search(40) { bytes(address_of(+"short") + _1, 5) == "short" })
  expect("a long string's size is at 16", word(address_of("x" * 5000) + 16) == 5000)
end

# Gives the VM and the thread's context. Each list has one item, so its head and that point to each other.
def find_threads
  object = address_of(Thread.current)
  thread = word(object + search(48) { word(word(object + _1) + 16) == object })
  head = word(thread)
  ractor = word(thread + 24)
  vm = word(thread + 32)
  node = word(vm + field(:first_ractor, search(64) { word(word(vm + _1)) == vm + _1 }))
  expect("a ractor has both lists", word(head) == thread && [head, node].all? { (_1 - ractor).between?(0, 1023) })
  field(:first_thread, head - node)

  is_pthread = ->(address) { address != 0 && word(address) == address && word(address + 16) == address }
  if ROW[:version] >= 302
    native = word(thread + field(:thread_native, 40))
    field(:thread_id, search(64) { is_pthread[word(native + _1)] })
  else
    field(:thread_id, search(128) { is_pthread[word(thread + _1)] })
  end
  has_stack = ->(context) { (word(context + 16) - word(context)).between?(1, word(context + 8) * 8) }
  [vm, word(thread + field(:thread_context, search(64) { word(word(thread + _1) + 48) == thread && has_stack[word(thread + _1)] }))]
end

class Probed
  LINE = __LINE__ + 1
  def probed_method
    [1].each do
      [2].each do
        yield
      end
    end
  end
end

def find_frames(context)
  is_method = ->(frame) { int(word(frame + 32)) & 0x7fff0001 == 0x11110001 && word(frame + 24) == address_of($probed) }
  frame = word(context) + word(context + 8) * 8
  frame -= 8 * (1..200).find { is_method[frame - 8 * _1] }
  stride = field(:frame_size, search(128) { int(word(frame - _1 + 32)) & 0x7fff0001 == 0x55550001 })
  entry = word(word(frame + 32) - 16)
  expect("a method's entry has its class at 8", word(entry + 8) == address_of(Probed))
  expect("a method's entry is an imemo of type 6", word(entry) & 0xf01f == 0x601a)
  expect("an evaluator's first frame has bit 5", int(word(frame - 2 * stride + 32)).anybits?(0x20))
  find_code(frame, frame - 4 * stride)
end

def find_code(method_frame, inner_frame)
  method, block = [method_frame, inner_frame].map { word(_1 + 16) }
  has_label = ->(body) { search(128) { text?(word(body + _1), "probed_method") } }
  body = word(block + field(:iseq_body, search(40) { has_label[word(block + _1)] }))
  expect("a body has its size at 4 and its code at 8", (word(inner_frame) - word(body + 8)).between?(1, 8 * int(body + 4)))
  base_label = field(:body_base_label, has_label[body])
  field(:body_path, base_label - 8)
  path = word(body + base_label - 8)
  expect("the path comes before the labels", text?(path, __FILE__) || text?(word(path + 16), __FILE__))
  label = field(:body_label, search(128) { text?(word(body + _1), "block (2 levels) in probed_method") })
  first_line = Probed::LINE + 2
  field(:body_first_line, search(160, 4) { _1 > label && int(body + _1) == (ROW[:version] >= 302 ? first_line : first_line * 2 + 1) })
  lines = field(:body_lines, search(200) { _1 > label && int(word(body + _1)).between?(first_line, first_line + 1) })
  count = int(body + field(:body_line_count, search(200) { _1 > lines && word(body + _1).between?(2, 9) }))
  expect("a line's entry has 12 bytes", int(word(body + lines) + 12 * (count - 1)) == first_line + 2)
  field(:body_line_index, search(200) { _1 > lines && int(word(body + _1)) & 0x7f == 1 })
  field(:body_method, search(256) { word(body + _1) == method })
end

def find_classes(vm)
  named, singleton = address_of(Probed), address_of(Probed.singleton_class)
  name = address_of(Probed.name)
  flags = ->(object) { word(address_of(object)) }
  field(:singleton_flag, [1 << 12, 1 << 13].find { word(singleton).anybits?(_1) && flags[Probed].nobits?(_1) })
  case ROW[:version]
  when 301
    holds_name = ->(table) { word(table + 16) == 1 && word(word(table + 48) + 16) == name }
    extension = word(named + field(:class_extension, search(40) { |at| search(32) { holds_name[word(word(named + at) + _1)] } }))
    field(:class_variables, search(32) { holds_name[word(extension + _1)] })
  when 302
    field(:class_variables, search(160) { word(word(named + _1)) == name })
    Probed.instance_variable_set(:@first, 1)
    parent = word(named) >> 32
    Probed.instance_variable_set(:@second, 2)
    shape = word(named) >> 32
    id = [:@second, nil].then { word(address_of(_1) + 16) }.then { _1 & 0xff == 0xc ? _1 >> 8 : word(_1 + 32) }
    shapes = word(vm + field(:vm_shapes, search(2048) { word(word(vm + _1) + 32 * shape + 8) == id }))
    expect("a shape has its count at 16", int(shapes + 32 * shape + 16) == 3)
    expect("a shape has its parent at 28", int(shapes + 32 * shape + 28) == parent)
  else
    field(:class_name, search(256) { word(named + _1) == name })
    object = Object.new
    of_object = address_of(object.singleton_class)
    field(:class_attached, search(256) { word(singleton + _1) == named && word(of_object + _1) == address_of(object) })
  end
end

find_strings
vm, context = find_threads
($probed = Probed.new).probed_method { find_frames(context) }
find_classes(vm)
puts "{", ROW.map { |name, value| "  .#{name} = #{value}," }, "},"
