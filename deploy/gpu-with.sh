#!/usr/bin/env bash
# In a GPU bundle, `./with COMMAND...` runs a command with the bundle's programs, libraries and Open MPI.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

export PATH=$here/bin:$PATH
# The rest stays, because it may name the driver's folder.
export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export OPAL_PREFIX=$here OPAL_PKGDATADIR=$here/share/openmpi
export OMPI_MCA_mca_base_component_path=$here/lib/openmpi PMIX_MCA_mca_base_component_path=$here/lib/pmix
# One host, no ssh, and no copies between processes that a container may forbid.
export OMPI_MCA_plm=isolated OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
exec "$@"
