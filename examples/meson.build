executable('manager', 'manager.cpp', dependencies: tagwire_dep)
