# Joins the JavaScript MODULES into OUTPUT. They then share one scope, so their top-level names must differ.
file(WRITE ${OUTPUT} "")
foreach(module IN LISTS MODULES)
  file(READ ${module} text)
  string(REGEX REPLACE "\nimport {[^}]*} from \"[^\"]*\";" "" text "${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  file(APPEND ${OUTPUT} "${text}")
endforeach()
