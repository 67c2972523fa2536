// From the names in class files to those that a Java programmer writes.
#pragma once
#include <string>
#include <string_view>

namespace sonde::runtimes::hotspot {

// "java/util/HashMap", "get" and "(Ljava/lang/Object;)V" give "java.util.HashMap.get(Object)". What the JVM adds to the
// name of a hidden class differs from run to run, and is left out.
std::string method_title(std::string_view class_name, std::string_view name, std::string_view descriptor);

// "java/util/HashMap$Node" and "HashMap.java" give "java/util/HashMap.java".
std::string source_path(std::string_view class_name, std::string_view file);

}  // namespace sonde::runtimes::hotspot
