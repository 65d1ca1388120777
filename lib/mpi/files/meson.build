file_sources = files(
  'collective.cpp', 'control.cpp', 'datarep.cpp', 'descriptor.cpp', 'file.cpp', 'independent.cpp',
  'opening.cpp', 'positioning.cpp', 'reading_writing.cpp', 'shared_pointer.cpp', 'two_phase.cpp',
  'view.cpp',
)
