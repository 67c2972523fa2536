sonde_folder(sonde_profile)

# The page's modules become one script, so that it is one file. Only main.js runs code as it loads, so it comes last.
file(GLOB_RECURSE modules CONFIGURE_DEPENDS *.js)
list(REMOVE_ITEM modules ${CMAKE_CURRENT_SOURCE_DIR}/main.js)
list(APPEND modules ${CMAKE_CURRENT_SOURCE_DIR}/main.js)
set(script ${CMAKE_CURRENT_BINARY_DIR}/page.js)
add_custom_command(OUTPUT ${script}
  COMMAND ${CMAKE_COMMAND} "-DMODULES=${modules}" -DOUTPUT=${script} -P ${PROJECT_SOURCE_DIR}/cmake/join_modules.cmake
  DEPENDS ${modules} ${PROJECT_SOURCE_DIR}/cmake/join_modules.cmake
  COMMENT "Joining the page's modules"
  VERBATIM)
sonde_embed(sonde_web web_page_js ${script})

foreach(file page.html page.css views.css picture.css)
  string(MAKE_C_IDENTIFIER web_${file} name)
  sonde_embed(sonde_web ${name} ${file})
endforeach()
target_include_directories(sonde_web PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
