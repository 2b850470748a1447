<!-- FsShell insists on this file. That of the cluster comes before it on the class path. -->
<configuration/>
