local words = {}
for turn = 1, 12 do
  for i = 1, 100000 do words[i] = string.format("%d", i * 7919 % 100003) end
  table.sort(words, function(a, b) return #a < #b or (#a == #b and a < b) end)
end
