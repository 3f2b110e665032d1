# Embeds the device headers in the library. Each file of HEADERS becomes one {"name", "text"} in OUTPUT, which is
# included as the initialiser of a map.
set(entries "")
foreach(header IN LISTS HEADERS)
  get_filename_component(name ${header} NAME)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
